/* The types of the MUSA runtime that the muBLASLt API mentions. On the host
 * there is no device: memory is the process's own, and streams are ignored. */
#pragma once

typedef struct MUstream_st *musaStream_t;

typedef enum musaDataType_t {
  MUSA_R_32F = 0,
  MUSA_R_64F = 1,
  MUSA_R_16F = 2,
  MUSA_R_8I = 3,
  MUSA_C_32F = 4,
  MUSA_C_64F = 5,
  MUSA_R_8U = 8,
  MUSA_R_32I = 10,
  MUSA_R_16BF = 14,
  MUSA_R_8F_E4M3 = 28,
  MUSA_R_8F_E5M2 = 29,
} musaDataType_t;
typedef musaDataType_t musaDataType;

typedef enum musaEmulationStrategy_t {
  MUSA_EMULATION_STRATEGY_DEFAULT = 0,    /* The same as performant. */
  MUSA_EMULATION_STRATEGY_PERFORMANT = 1, /* Emulate where it is faster. */
  MUSA_EMULATION_STRATEGY_EAGER = 2,      /* Emulate wherever possible. */
} musaEmulationStrategy_t;

typedef enum musaEmulationMantissaControl_t {
  MUSA_EMULATION_MANTISSA_CONTROL_DYNAMIC = 0,
  MUSA_EMULATION_MANTISSA_CONTROL_FIXED = 1,
} musaEmulationMantissaControl_t;

/* A bit mask. */
typedef enum musaEmulationSpecialValuesSupport_t {
  MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_NONE = 0x0,
  MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_INFINITY = 0x1,
  MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_NAN = 0x2,
  MUSA_EMULATION_SPECIAL_VALUES_SUPPORT_DEFAULT = 0xFFFF,
} musaEmulationSpecialValuesSupport_t;

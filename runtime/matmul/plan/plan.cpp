#include "matmul/plan/plan.h"

#include "support/error.h"

namespace mublasltrt {

std::string summaryOf(const GemmSpec &spec) {
  std::string text = concat(spec.m, "x", spec.n, "x", spec.k, " (MxNxK), ");
  if (spec.batch > 1)
    text += concat("batch ", spec.batch, ", ");
  text += concat(typeName(spec.operands[role::a].type), " x ",
                 typeName(spec.operands[role::b].type), " -> ",
                 typeName(spec.operands[role::d].type));
  if (spec.attributes[MUBLASLTRT_ATTR_TRANSPOSE_A])
    text += ", A transposed";
  if (spec.attributes[MUBLASLTRT_ATTR_TRANSPOSE_B])
    text += ", B transposed";
  for (int which = role::c; which < operandCount; ++which)
    if (spec.has(which) && which != role::d && !role::isHostFactor(which))
      text += concat(", ", roleName(which));
  if (const auto activation = activationOf(spec.attributes))
    text += concat(", ", traitsOf(activation).name);
  return text;
}

std::string signatureOf(const GemmSpec &spec) {
  std::string text = concat(spec.m, "x", spec.n, "x", spec.k, "x", spec.batch,
                            ";", spec.scaleType, ";", int(spec.pointerMode));
  for (int which = 0; which < operandCount; ++which)
    if (const GemmOperand &operand = spec.operands[which]; operand.present)
      text += concat(";o", which, "=", operand.type, ",", operand.alignment,
                     ",", operand.leadingDimension, ",", operand.batchStride);
  if (spec.pointerTables)
    text += ";tables";
  for (int attribute = 0; attribute < attributeCount; ++attribute)
    if (const int64_t value = spec.attributes[attribute])
      text += concat(";a", attribute, "=",
                     attribute == MUBLASLTRT_ATTR_FROZEN_B ? 1 : value);
  for (int which = attributeCount; which < preference::end; ++which)
    if (const int64_t value = spec.attributes[which])
      text += concat(";p", which - attributeCount, "=", value);
  return text;
}

} // namespace mublasltrt

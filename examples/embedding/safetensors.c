#include "safetensors.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The format's own limit. */
static const uint64_t longest_header = 100000000;

/* In the order of the MUBLASLTRT_ types. */
static const char *const type_names[] = {
    "F32",     "F64", "F16",  "BF16", "F8_E4M3", "F8_E5M2",
    "F8_E8M0", "C64", "C128", "BOOL", "I8",      "I16",
    "I32",     "I64", "U8",   "U16",  "U32",     "U64"};

static const char *skip_spaces(const char *text) {
  return text + strspn(text, " \t\r\n");
}

/* What follows `word` in quotes, if `text` starts with that; else NULL. */
static const char *after_string(const char *text, const char *word) {
  const size_t length = strlen(word);
  if (*text != '"' || strncmp(text + 1, word, length) ||
      text[length + 1] != '"')
    return NULL;
  return skip_spaces(text + length + 2);
}

/* The value of a key of the object that starts at `text`, or NULL. */
static const char *member(const char *text, const char *key) {
  for (int depth = 0; text && *text; ++text) {
    if (*text == '"') {
      const char *after = depth == 1 ? after_string(text, key) : NULL;
      if (after && *after == ':')
        return skip_spaces(after + 1);
      for (++text; *text != '"'; ++text)
        if (!*text || (*text == '\\' && !*++text))
          return NULL;
    } else if (*text == '{') {
      ++depth;
    } else if (*text == '}' && --depth == 0) {
      break;
    }
  }
  return NULL;
}

/* Reads a list of at most `most` whole numbers. Returns their count, or -1. */
static int read_numbers(const char *text, int64_t *numbers, int most) {
  if (!text || *text != '[')
    return -1;
  if (*skip_spaces(text + 1) == ']')
    return 0;
  for (int count = 0; count < most;) {
    char *end;
    numbers[count] = strtoll(text + 1, &end, 10);
    if (end == text + 1 || numbers[count++] < 0)
      return -1;
    text = skip_spaces(end);
    if (*text != ',')
      return *text == ']' ? count : -1;
  }
  return -1;
}

const char *safetensors_open(safetensors *tensors, const char *path) {
  uint64_t length;
  tensors->header = NULL;
  if (!(tensors->file = fopen(path, "rb")))
    return strerror(errno);
  if (fread(&length, sizeof length, 1, tensors->file) != 1 ||
      length > longest_header)
    return "it is no safetensors file";
  if (!(tensors->header = calloc(length + 1, 1)))
    return "out of memory";
  if (fread(tensors->header, 1, length, tensors->file) != length)
    return "the file is cut off";
  tensors->data_start = sizeof length + length;
  return NULL;
}

const char *safetensors_seek(safetensors *tensors, const char *name,
                             mublasltrt_array *array, int64_t *bytes) {
  const char *entry = member(tensors->header, name);
  if (!entry)
    return "the file has no such tensor";
  const char *type = member(entry, "dtype");
  array->type = -1;
  for (int code = 0; type && code <= MUBLASLTRT_U64; ++code)
    if (after_string(type, type_names[code]))
      array->type = code;
  array->rank =
      read_numbers(member(entry, "shape"), array->sizes, MUBLASLTRT_MAX_RANK);
  int64_t range[2];
  if (array->type < 0 || array->rank < 0 ||
      read_numbers(member(entry, "data_offsets"), range, 2) != 2 ||
      range[0] > LONG_MAX - tensors->data_start)
    return "its entry in the file is damaged";
  *bytes = range[1] - range[0];
  if (fseek(tensors->file, tensors->data_start + range[0], SEEK_SET))
    return strerror(errno);
  return NULL;
}

void safetensors_close(safetensors *tensors) {
  if (tensors->file)
    fclose(tensors->file);
  free(tensors->header);
}

#include "support/json.h"

#include "support/error.h"

#include <charconv>
#include <cmath>
#include <cstdio>

namespace mublasltrt {
namespace {

std::string quoted(const std::string &text) {
  std::string json = "\"";
  for (const unsigned char character : text) {
    if (character >= ' ' && character != '"' && character != '\\') {
      json += character;
      continue;
    }
    char escape[8];
    std::snprintf(escape, sizeof escape, "\\u%04x", character);
    json += escape;
  }
  return json + "\"";
}

} // namespace

JsonObject &JsonObject::add(const char *key, const std::string &json) {
  members += concat(members.empty() ? "\"" : ", \"", key, "\": ", json);
  return *this;
}

JsonObject &JsonObject::text(const char *key, const std::string &value) {
  return add(key, quoted(value));
}

JsonObject &JsonObject::real(const char *key, double value) {
  if (!std::isfinite(value))
    return null(key);
  // Unlike printf, this ignores the locale's decimal comma.
  char digits[32];
  char *end = std::to_chars(digits, digits + sizeof digits, value).ptr;
  return add(key, std::string(digits, end));
}

JsonObject &JsonObject::array(const char *key,
                              const std::vector<JsonObject> &items) {
  return add(key, jsonArray(items));
}

std::string jsonArray(const std::vector<JsonObject> &items) {
  std::string json;
  for (const JsonObject &item : items)
    json += (json.empty() ? "" : ", ") + item.str();
  return "[" + json + "]";
}

} // namespace mublasltrt

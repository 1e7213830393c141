// Writes the small JSON documents that the C ABI returns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mublasltrt {

class JsonObject {
public:
  JsonObject &text(const char *key, const std::string &value);
  JsonObject &integer(const char *key, int64_t value) {
    return add(key, std::to_string(value));
  }
  JsonObject &boolean(const char *key, bool value) {
    return add(key, value ? "true" : "false");
  }
  // Null unless the value is finite.
  JsonObject &real(const char *key, double value);
  JsonObject &null(const char *key) { return add(key, "null"); }
  JsonObject &array(const char *key, const std::vector<JsonObject> &items);

  std::string str() const { return "{" + members + "}"; }

private:
  JsonObject &add(const char *key, const std::string &json);

  std::string members;
};

std::string jsonArray(const std::vector<JsonObject> &items);

} // namespace mublasltrt

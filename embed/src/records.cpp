#include "records.h"

#include <nlohmann/json.hpp>

#include "error.h"

namespace seqport {
namespace {

using nlohmann::json;

constexpr int kDeepest = 16;

// Copying and comparing JSON values is recursive, so deep nesting would overflow the stack.
void require_shallow(const json& value, int depth) {
  if (depth > kDeepest) throw std::invalid_argument("its values are nested too deeply");
  if (!value.is_structured()) return;
  for (const json& item : value) require_shallow(item, depth + 1);
}

void require_type(bool holds, const std::string& key) {
  if (!holds) throw std::invalid_argument("\"" + key + "\" is not of its type");
}

int64_t as_integer(const json& value, const char* key) {
  require_type(value.is_number_integer(), key);
  return value;
}

Ids as_ids(const json& value, const char* key) {
  require_type(value.is_array(), key);
  Ids ids;
  for (const json& id : value) ids.push_back(as_integer(id, key));
  return ids;
}

}  // namespace

json parse_record(std::string_view content, const std::string& path, int version) {
  json data = json::parse(content);
  require(integer_at(data, "format_version") <= version, SEQPORT_UNSUPPORTED,
          path + ": its format is newer than this library reads; upgrade seqport");
  require_shallow(data, 0);
  return data;
}

bool has(const json& object, const char* key) {
  return object.contains(key) && !object.at(key).is_null();
}

int64_t integer_at(const json& object, const char* key) { return as_integer(object.at(key), key); }

Ids ids_at(const json& object, const char* key) { return as_ids(object.at(key), key); }

std::vector<Ids> id_lists_at(const json& object, const char* key) {
  require_type(object.at(key).is_array(), key);
  std::vector<Ids> lists;
  for (const json& list : object.at(key)) lists.push_back(as_ids(list, key));
  return lists;
}

std::optional<int64_t> optional_integer_at(const json& object, const char* key) {
  if (!has(object, key)) return {};
  return integer_at(object, key);
}

std::optional<std::string> optional_text_at(const json& object, const char* key) {
  if (!has(object, key)) return {};
  return object.at(key).get<std::string>();
}

}  // namespace seqport

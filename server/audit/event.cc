#include "server/audit/event.h"

#include <google/protobuf/util/json_util.h>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"

namespace glovebox::audit {
namespace {

using nlohmann::json;

std::string Ascii(const json& value) {
  return value.dump(-1, ' ', true, json::error_handler_t::replace);
}

}  // namespace

Event& Event::Text(const std::string& key, absl::string_view bytes) {
  fields_[key] = Ascii(LossyUtf8(bytes));
  if (!IsUtf8(bytes)) fields_["raw_" + key] = Ascii(absl::Base64Escape(bytes));
  return *this;
}

Event& Event::Texts(const std::string& key, const std::vector<std::string>& items) {
  const auto each = [&](std::string (*convert)(absl::string_view)) {
    json array = json::array();
    for (const std::string& item : items) array.push_back(convert(item));
    return Ascii(array);
  };
  fields_[key] = each(LossyUtf8);
  if (!std::all_of(items.begin(), items.end(), IsUtf8))
    fields_["raw_" + key] = each(absl::Base64Escape);
  return *this;
}

Event& Event::Number(const std::string& key, uint64_t value) {
  fields_[key] = absl::StrCat(value);
  return *this;
}

Event& Event::Flag(const std::string& key, bool value) {
  fields_[key] = value ? "true" : "false";
  return *this;
}

Event& Event::Message(const std::string& key, const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  if (message.ByteSizeLong() <= kMaxMessageBytes &&
      MessageToJsonString(message, &text, options).ok()) {
    if (const json parsed = json::parse(text, nullptr, false); !parsed.is_discarded()) {
      fields_[key] = Ascii(parsed);
      return *this;
    }
  }
  return Number(key + "_bytes", message.ByteSizeLong());
}

Event& Event::Status(const absl::Status& status) {
  if (status.ok()) return Text("status", "OK");
  const std::string reason = ReasonName(status);
  return Text("status", reason.empty() ? "INTERNAL" : reason)
      .Text("message", LossyUtf8(status.message().substr(0, 1000)));
}

std::string Event::Members() const {
  std::string members;
  for (const auto& [key, value] : fields_) {
    absl::StrAppend(&members, members.empty() ? "\"" : ",\"", key, "\":", value);
  }
  return members;
}

}  // namespace glovebox::audit

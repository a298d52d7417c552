#include "server/audit/event.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "absl/strings/escaping.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"

namespace glovebox::audit {
namespace {

using nlohmann::json;

std::string Ascii(const json& value) {
  return value.dump(-1, ' ', true, json::error_handler_t::replace);
}

// Whether it needs no escape between JSON's quotes.
bool IsPlain(absl::string_view text) {
  return std::all_of(text.begin(), text.end(),
                     [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

// What protobuf's converter would give, for the simplest messages. Most requests are such, and the
// converter is a twentieth of a whole read.
std::optional<std::string> PlainJson(const google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& values = *message.GetReflection();
  std::vector<const Field*> fields;
  values.ListFields(message, &fields);
  if (fields.empty()) return std::nullopt;
  std::sort(fields.begin(), fields.end(), [](auto* a, auto* b) { return a->name() < b->name(); });
  std::string text;
  for (const Field* field : fields) {
    if (field->is_repeated()) return std::nullopt;
    absl::StrAppend(&text, text.empty() ? "{\"" : ",\"", field->name(), "\":");
    if (field->type() == Field::TYPE_STRING && IsPlain(values.GetString(message, field))) {
      absl::StrAppend(&text, "\"", values.GetString(message, field), "\"");
    } else if (field->type() == Field::TYPE_UINT64) {
      absl::StrAppend(&text, "\"", values.GetUInt64(message, field), "\"");
    } else if (field->type() == Field::TYPE_BOOL) {
      text += values.GetBool(message, field) ? "true" : "false";
    } else {
      return std::nullopt;
    }
  }
  return text + "}";
}

std::optional<std::string> JsonOf(const google::protobuf::Message& message) {
  if (message.ByteSizeLong() > kMaxMessageBytes) return std::nullopt;
  if (std::optional<std::string> plain = PlainJson(message)) return plain;
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  if (!MessageToJsonString(message, &text, options).ok()) return std::nullopt;
  const json parsed = json::parse(text, nullptr, false);
  return parsed.is_discarded() ? std::nullopt : std::optional(Ascii(parsed));
}

}  // namespace

Event& Event::Text(const std::string& key, absl::string_view bytes) {
  fields_[key] = IsPlain(bytes) ? absl::StrCat("\"", bytes, "\"") : Ascii(LossyUtf8(bytes));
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
  std::optional<std::string> text = JsonOf(message);
  if (!text) return Number(key + "_bytes", message.ByteSizeLong());
  fields_[key] = *std::move(text);
  return *this;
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

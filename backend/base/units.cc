#include "backend/base/units.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"

namespace glovebox {

absl::StatusOr<int64_t> ParseBytes(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view number = absl::StripSuffix(lower, "b");
  const bool needs_prefix = absl::ConsumeSuffix(&number, "i");
  const size_t power = number.empty() ? 0 : absl::string_view("kmgt").find(number.back()) + 1;
  if (power != 0) number.remove_suffix(1);
  double value = 0;
  if (absl::SimpleAtod(number, &value) && (power != 0 || !needs_prefix)) {
    value = std::ldexp(value, 10 * static_cast<int>(power));
    if (value >= 1 && value < 0x1p62) return static_cast<int64_t>(value);
  }
  return Error(Reason::kBadRequest, Quoted(text), " is not a size; write one such as 512M or 2G");
}

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  std::string compact = absl::StrReplaceAll(text, {{" ", ""}});
  if (!compact.empty() && absl::ascii_isdigit(static_cast<unsigned char>(compact.back()))) {
    if (double seconds = 0; absl::SimpleAtod(compact, &seconds)) compact += 's';
  }
  absl::Duration duration;
  if (absl::ParseDuration(compact, &duration) && duration >= absl::Milliseconds(1) &&
      duration < absl::Hours(24 * 3650)) {
    return duration;
  }
  return Error(Reason::kBadRequest, Quoted(text),
               " is not a duration; write one such as 500ms, 30s, 5m or 2h");
}

bool IsHostAndPort(absl::string_view text) {
  const size_t colon = text.rfind(':');
  int port = 0;
  if (colon == absl::string_view::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port))
    return false;
  absl::string_view host = text.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  return port > 0 && port < 65536 && !host.empty() && host != "unix" &&
         std::all_of(host.begin(), host.end(), [&](unsigned char c) {
           return absl::ascii_isalnum(c) || c == '.' || c == '-' || (bracketed && c == ':');
         });
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return absl::StrCat(std::round(value * 10) / 10, " ", kUnits.at(unit));
}

}  // namespace glovebox

#include "backend/toolbox/text_view.h"

#include "absl/strings/match.h"
#include "backend/base/escape.h"

namespace glovebox::toolbox {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool IsUtf16(Encoding encoding) {
  return encoding == Encoding::kUtf16Little || encoding == Encoding::kUtf16Big;
}

void AppendUtf8(char32_t c, std::string& text) {
  const unsigned more = c < 0x80 ? 0 : (c < 0x800 ? 1 : (c < 0x10000 ? 2 : 3));
  text += static_cast<char>(more == 0 ? c : (0xFF80U >> more) | (c >> (6 * more)));
  for (unsigned i = more; i-- > 0;) text += static_cast<char>(0x80U | ((c >> (6 * i)) & 0x3FU));
}

Decoded Decode(absl::string_view bytes, Encoding encoding) {
  const auto byte = [&](size_t i) -> char32_t { return static_cast<unsigned char>(bytes[i]); };
  if (encoding == Encoding::kLatin1) return {byte(0), 1};
  if (encoding == Encoding::kUtf8) {
    const Decoded decoded = DecodeUtf8(bytes);
    return decoded.length != 0 ? decoded : Decoded{kReplacement, 1};
  }
  const size_t high = encoding == Encoding::kUtf16Big ? 0 : 1;
  const auto unit = [&](size_t i) { return byte(i + high) << 8U | byte(i + 1 - high); };
  if (bytes.size() < 2) return {kReplacement, 1};
  if ((unit(0) & 0xF800U) != 0xD800) return {unit(0), 2};
  if (unit(0) >= 0xDC00 || bytes.size() < 4 || (unit(2) & 0xFC00U) != 0xDC00)
    return {kReplacement, 2};
  return {0x10000 + ((unit(0) & 0x3FFU) << 10U | (unit(2) & 0x3FFU)), 4};
}

}  // namespace

std::vector<Encoding> EncodingsOf(absl::string_view bytes) {
  if (absl::StartsWith(bytes, "\xFF\xFE")) return {Encoding::kUtf16Little};
  if (absl::StartsWith(bytes, "\xFE\xFF")) return {Encoding::kUtf16Big};
  size_t wide = 0;
  size_t invalid = 0;
  while (!bytes.empty()) {
    const size_t length = DecodeUtf8(bytes).length;
    if (length != 1) ++(length == 0 ? invalid : wide);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  if (invalid <= wide) return {Encoding::kUtf8};
  return {Encoding::kLatin1, Encoding::kUtf8};
}

std::optional<std::string> Encode(absl::string_view text, Encoding encoding) {
  if (encoding == Encoding::kUtf8) return std::string(text);
  std::string bytes;
  const auto append_unit = [&](char32_t unit) {
    const bool big = encoding == Encoding::kUtf16Big;
    bytes += static_cast<char>(big ? unit >> 8U : unit);
    bytes += static_cast<char>(big ? unit : unit >> 8U);
  };
  while (!text.empty()) {
    const auto [c, length] = Decode(text, Encoding::kUtf8);
    text.remove_prefix(length);
    if (encoding == Encoding::kLatin1) {
      if (c > 0xFF) return std::nullopt;
      bytes += static_cast<char>(c);
    } else if (c < 0x10000) {
      append_unit(c);
    } else {
      append_unit(0xD800 + ((c - 0x10000) >> 10U));
      append_unit(0xDC00 + (c & 0x3FFU));
    }
  }
  return bytes;
}

TextView::TextView(absl::string_view bytes, Encoding encoding, bool fold_line_endings)
    : bytes_(bytes), encoding_(encoding), fold_(fold_line_endings) {
  if (IsUtf16(encoding)) start_ = 2;
  if (encoding == Encoding::kUtf8 && absl::StartsWith(bytes, "\xEF\xBB\xBF")) start_ = 3;
  text_.reserve(bytes.size());
  for (size_t at = start_; at < bytes.size();) at += Step(at, text_);
}

size_t TextView::Step(size_t at, std::string& text) const {
  Decoded c = Decode(bytes_.substr(at), encoding_);
  if (fold_ && c.code_point == '\r' && at + c.length < bytes_.size() &&
      Decode(bytes_.substr(at + c.length), encoding_).code_point == '\n') {
    c = {'\n', 2 * c.length};
  }
  AppendUtf8(c.code_point, text);
  return c.length;
}

std::vector<TextView::Position> TextView::Locate(const std::vector<size_t>& offsets) const {
  std::vector<Position> positions;
  size_t with_ending = 0;  // So many of them know how their line ends.
  bool crlf = false;
  std::string character;
  for (size_t at = start_, seen = 0; with_ending < offsets.size();) {
    while (positions.size() < offsets.size() && offsets[positions.size()] <= seen)
      positions.push_back({at, crlf});
    if (at >= bytes_.size()) break;
    character.clear();
    const size_t length = Step(at, character);
    if (character == "\n") {
      crlf = length == (IsUtf16(encoding_) ? 4 : 2);
      for (; with_ending < positions.size(); ++with_ending) positions[with_ending].crlf = crlf;
    }
    at += length;
    seen += character.size();
  }
  return positions;
}

}  // namespace glovebox::toolbox

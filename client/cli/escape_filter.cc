#include "client/cli/escape_filter.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "backend/base/escape.h"

namespace glovebox::cli {
namespace {

constexpr char kEsc = '\x1B';
constexpr size_t kLongestSequence = 256;

// Whether `bytes` could still become a character.
bool IsUnfinished(absl::string_view bytes) {
  for (const char* rest : {"\x80\x80\x80", "\xA0\x80\x80"}) {
    if (bytes.size() < 4 && DecodeUtf8(absl::StrCat(bytes, rest)).length > bytes.size())
      return true;
  }
  return false;
}

}  // namespace

std::string EscapeFilter::Add(absl::string_view bytes) {
  const std::string all = absl::StrCat(held_, bytes);
  std::string shown;
  absl::string_view rest = all;
  while (!rest.empty() && !IsUnfinished(rest)) {
    const Decoded c = DecodeUtf8(rest);
    // To some terminals, a stray byte is a control character.
    Take(c.length != 0 ? c.code_point : 0xFFFD, c.length != 0 ? rest.substr(0, c.length) : "\uFFFD",
         shown);
    rest.remove_prefix(std::max<size_t>(c.length, 1));
  }
  held_ = std::string(rest);
  return shown;
}

void EscapeFilter::Take(char32_t c, absl::string_view bytes, std::string& shown) {
  if (c == kEsc) {
    state_ = State::kEscape;
    sequence_ = kEsc;
    return;
  }
  if (state_ == State::kString) {
    if (c == '\a' || c == '\n') state_ = State::kText;
    return;
  }
  if (state_ == State::kText || c < 0x20 || c > 0x7E || sequence_.size() > kLongestSequence) {
    state_ = State::kText;
    constexpr char32_t kAnswerBack = 5;
    if (c != kAnswerBack && (c < 0x80 || c > 0x9F)) absl::StrAppend(&shown, bytes);
    return;
  }
  const auto letter = static_cast<char>(c);
  sequence_ += letter;
  if (sequence_.size() == 2 && letter == '[') {
    state_ = State::kControl;
  } else if (sequence_.size() == 2 && absl::StrContains("]PX^_k", letter)) {
    state_ = State::kString;
  } else if (c >= (state_ == State::kControl ? 0x40 : 0x30)) {
    // Window operations and printing; the end of a string, and a change of character encoding.
    const bool refused = state_ == State::kControl ? letter == 't' || letter == 'i'
                                                   : letter == '\\' || sequence_[1] == '%';
    if (!refused) shown += sequence_;
    state_ = State::kText;
  }
}

}  // namespace glovebox::cli

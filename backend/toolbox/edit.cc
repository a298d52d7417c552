#include "backend/toolbox/edit.h"

#include <fcntl.h>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "backend/base/errors.h"
#include "backend/base/text_fields.h"
#include "backend/base/units.h"
#include "backend/toolbox/files.h"
#include "backend/toolbox/near_miss.h"
#include "backend/toolbox/text_view.h"

namespace glovebox::toolbox {
namespace {

constexpr size_t kMaxFileBytes = 64 * kMiB;
constexpr size_t kMostReplacements = 1'000'000;
constexpr size_t kExcerptBytes = 4000;
constexpr int kLinesAround = 3;

std::string Folded(const std::string& text) { return absl::StrReplaceAll(text, {{"\r\n", "\n"}}); }

uint64_t LineAt(absl::string_view text, size_t offset) {
  return 1 + static_cast<uint64_t>(std::count(text.begin(), text.begin() + offset, '\n'));
}

std::vector<size_t> FindAll(const std::string& text, const std::string& wanted, bool overlapping) {
  std::vector<size_t> found;
  const size_t most = overlapping ? 1000 : kMostReplacements + 1;
  for (size_t at = text.find(wanted); at != std::string::npos && found.size() < most;
       at = text.find(wanted, at + (overlapping ? 1 : wanted.size()))) {
    found.push_back(at);
  }
  return found;
}

// How many bytes of whole characters two texts share at their start, and then at their end.
std::pair<size_t, size_t> Shared(const std::string& a, const std::string& b) {
  const auto inside = [&](size_t at) {
    return at < a.size() && (static_cast<unsigned char>(a[at]) & 0xC0U) == 0x80;
  };
  const size_t most = std::min(a.size(), b.size());
  size_t head = 0;
  size_t tail = 0;
  while (head < most && a[head] == b[head]) ++head;
  while (inside(head)) --head;
  while (head + tail < most && a[a.size() - 1 - tail] == b[b.size() - 1 - tail]) ++tail;
  while (inside(a.size() - tail)) --tail;
  return {head, tail};
}

// One way to read the file and the request, in which the old text was found.
struct Reading {
  TextView view;
  std::string old_text;
  std::string new_text;
  std::vector<size_t> found = {};
};

absl::StatusOr<Reading> Find(const std::string& bytes, const v1::EditFileRequest& request,
                             const std::string& shown) {
  const std::vector<Encoding> encodings = EncodingsOf(bytes);
  for (const bool fold : {false, true}) {
    // A request that spells carriage returns out may be about them.
    if (!fold && !absl::StrContains(request.old_text(), '\r') &&
        Folded(request.new_text()) != request.old_text())
      continue;
    for (const Encoding encoding : encodings) {
      Reading reading{TextView(bytes, encoding, fold),
                      fold ? Folded(request.old_text()) : request.old_text(),
                      fold ? Folded(request.new_text()) : request.new_text()};
      reading.found = FindAll(reading.view.text(), reading.old_text, !request.replace_all());
      if (!reading.found.empty()) return reading;
    }
  }
  return Error(Reason::kTextNotFound, "the old text is not in ", Quoted(shown), ": ",
               ExplainMiss(TextView(bytes, encodings.back(), true).text(),
                           Folded(request.old_text()), Folded(request.new_text())));
}

absl::Status Ambiguous(const Reading& reading, const std::string& shown) {
  std::vector<uint64_t> lines;
  for (size_t i = 0; i < std::min<size_t>(reading.found.size(), 10); ++i)
    lines.push_back(LineAt(reading.view.text(), reading.found[i]));
  return Error(Reason::kTextNotUnique, "the old text is in ", Quoted(shown), " ",
               reading.found.size() >= 1000 ? "at least " : "", reading.found.size(),
               " times, at lines ", absl::StrJoin(lines, ", "),
               lines.size() < reading.found.size() ? ", ..." : "",
               "; add the text around the one you mean, or ask to replace all");
}

// Only what differs between the old text and the new is written, so all else keeps its bytes.
absl::StatusOr<std::string> Replace(const std::string& bytes, const Reading& reading,
                                    const std::string& shown) {
  const auto [head, tail] = Shared(reading.old_text, reading.new_text);
  const std::string middle = reading.new_text.substr(head, reading.new_text.size() - head - tail);
  const Encoding encoding = EncodingsOf(bytes).front();
  const std::optional<std::string> with_lf = Encode(middle, encoding);
  const std::optional<std::string> with_crlf =
      Encode(absl::StrReplaceAll(middle, {{"\n", "\r\n"}}), encoding);
  if (!with_lf || !with_crlf || (absl::StrContains(middle, "\uFFFD") && !IsUtf8(bytes))) {
    return Error(Reason::kBadRequest, Quoted(shown),
                 " is not UTF-8, and the changed part has U+FFFD or a character that its encoding "
                 "lacks; edit around that character, or convert the file with iconv");
  }
  std::vector<size_t> offsets;
  for (const size_t at : reading.found)
    offsets.insert(offsets.end(), {at + head, at + reading.old_text.size() - tail});
  const std::vector<TextView::Position> positions = reading.view.Locate(offsets);
  std::string result;
  size_t copied = 0;
  for (size_t i = 0; i < positions.size(); i += 2) {
    result.append(bytes, copied, positions[i].byte - copied);
    result += positions[i].crlf ? *with_crlf : *with_lf;
    copied = positions[i + 1].byte;
    if (result.size() > 2 * kMaxFileBytes)
      return Error(Reason::kTooLarge, "the result would be too large; use a command such as sed");
  }
  return result.append(bytes, copied);
}

void SetExcerpt(absl::string_view text, size_t start, size_t size, v1::EditFileResponse& response) {
  start = std::min(start, text.size());
  size_t end = std::min(start + std::max<size_t>(size, 1) - 1, text.size());
  for (int lines = 0; start > 0; --start) {
    if (text[start - 1] == '\n' && ++lines > kLinesAround) break;
  }
  for (int lines = 0; end < text.size() && lines <= kLinesAround; ++end) {
    if (text[end] == '\n') ++lines;
  }
  absl::string_view excerpt = text.substr(start, end - start);
  if (excerpt.size() > kExcerptBytes)
    excerpt = excerpt.substr(0, excerpt.rfind('\n', kExcerptBytes) + 1);
  response.set_excerpt(std::string(excerpt));
  response.set_excerpt_line(LineAt(text, start));
}

}  // namespace

absl::StatusOr<v1::EditFileResponse> EditFile(const Roots& roots,
                                              const v1::EditFileRequest& request) {
  GB_ASSIGN_OR_RETURN(Place place, Resolve(roots, PathOf(request), {}));
  const std::string shown = place.shown;
  GB_ASSIGN_OR_RETURN(const OpenNode file,
                      OpenForReading(place.folder.get(), place.name, shown, false));
  const absl::StatusOr<std::string> bytes = ReadAll(file.fd.get(), kMaxFileBytes);
  if (Is(bytes.status(), Reason::kTooLarge)) {
    return Error(Reason::kTooLarge, Quoted(shown), " is over ", FormatBytes(kMaxFileBytes),
                 "; edit it with a command such as sed");
  }
  GB_RETURN_IF_ERROR(bytes.status());
  GB_ASSIGN_OR_RETURN(const Reading reading, Find(*bytes, request, shown));
  if (reading.found.size() > 1 && !request.replace_all()) return Ambiguous(reading, shown);
  if (reading.found.size() > kMostReplacements)
    return Error(Reason::kTooLarge, "that is too many replacements; use a command such as sed");
  GB_ASSIGN_OR_RETURN(const std::string result, Replace(*bytes, reading, shown));

  place.info = file.info;
  GB_ASSIGN_OR_RETURN(PendingWrite write, PendingWrite::Replace(std::move(place)));
  GB_RETURN_IF_ERROR(write.Append(result));
  GB_RETURN_IF_ERROR(write.Commit().status());

  v1::EditFileResponse response;
  response.set_replacements(reading.found.size());
  const std::string& before = reading.view.text();
  const size_t at = reading.found.front();
  // Any later replacement may be close enough to show.
  const std::string rest = before.substr(at + reading.old_text.size(), 4 * kExcerptBytes);
  SetExcerpt(LossyUtf8(absl::StrCat(
                 before.substr(0, at), reading.new_text,
                 request.replace_all()
                     ? absl::StrReplaceAll(
                           rest, {{reading.old_text, reading.new_text.substr(0, kExcerptBytes)}})
                     : rest)),
             at, reading.new_text.size(), response);
  return response;
}

}  // namespace glovebox::toolbox

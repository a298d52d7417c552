#include "backend/toolbox/search.h"

#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "backend/base/errors.h"
#include "backend/base/subprocess.h"
#include "backend/base/text_fields.h"

namespace glovebox::toolbox {
namespace {

constexpr size_t kMaxLineBytes = 1000;
// Keeps a response, in which a byte may grow fourfold as text and raw twin, under 4 MiB.
constexpr size_t kMaxResultBytes = size_t{900} * 1024;

constexpr std::array kVersionControl = {".git", ".hg", ".svn"};
constexpr std::array kNoise = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache",
                               ".tox",        ".venv",       "venv",          "node_modules",
                               ".cache",      "dist",        "build"};

// Keeps the first rows by path and line, within a count and a size.
class FirstRows {
 public:
  using Key = std::pair<std::string, uint64_t>;
  explicit FirstRows(size_t limit) : limit_(limit) {}

  void Add(Key key, absl::string_view text) {
    if (first_dropped_ && key >= *first_dropped_) return;
    bytes_ += key.first.size() + text.size();
    rows_.emplace(std::move(key), text);
    while (rows_.size() > limit_ || bytes_ > kMaxResultBytes) {
      const auto last = rows_.extract(std::prev(rows_.end()));
      bytes_ -= last.key().first.size() + last.mapped().size();
      first_dropped_ = last.key();
    }
  }

  const std::map<Key, std::string>& rows() const { return rows_; }
  bool truncated() const { return first_dropped_.has_value(); }

 private:
  size_t limit_;
  size_t bytes_ = 0;
  std::map<Key, std::string> rows_;
  std::optional<Key> first_dropped_;
};

struct Target {
  OpenNode node;
  std::string shown;

  bool is_folder() const { return S_ISDIR(node.info.st_mode); }
  // The path, as other calls take it, of what ripgrep printed as `printed`.
  std::string PathFor(absl::string_view printed) const {
    if (!is_folder()) return shown;
    return JoinPath(shown == "." ? "" : shown, absl::StripPrefix(printed, "./"));
  }
};

absl::StatusOr<Target> OpenTarget(const Roots& roots, const std::string& path) {
  GB_ASSIGN_OR_RETURN(const Place place, Resolve(roots, path.empty() ? "." : path, {}));
  GB_ASSIGN_OR_RETURN(OpenNode node,
                      OpenForReading(place.folder.get(), place.name, place.shown, true));
  return Target{std::move(node), place.shown};
}

// Consumes one whole row from the front of its argument, or returns false.
using RowParser = std::function<bool(absl::string_view&)>;

// Returns whether something could not be read.
absl::StatusOr<bool> RunRipgrep(const Target& target, std::vector<std::string> flags,
                                absl::string_view glob, bool all_folders, const RowParser& parse) {
  if (absl::StrContains(glob, '\0') || !IsUtf8(glob)) {
    return Error(Reason::kBadPattern, "the glob ", Quoted(glob),
                 " has a NUL or bytes that are not UTF-8; match them with *");
  }
  ProcessSpec spec{
      .argv = {"rg", "--no-config", "--no-ignore", "--hidden", "--no-messages", "--null"}};
  spec.argv.insert(spec.argv.end(), flags.begin(), flags.end());
  if (!glob.empty()) spec.argv.push_back(absl::StrCat("--glob=", absl::StripPrefix(glob, "./")));
  // After the caller's glob, because the last one to match decides.
  for (const char* name : kVersionControl) spec.argv.push_back(absl::StrCat("--glob=!", name));
  for (const char* name : kNoise) {
    const bool asked_for = absl::StrContains(absl::StrCat("/", glob), absl::StrCat("/", name, "/"));
    if (!all_folders && !asked_for) spec.argv.push_back(absl::StrCat("--glob=!", name, "/"));
  }
  // It gets the descriptor that the resolver opened, never the path.
  spec.argv.emplace_back(target.is_folder() ? "." : "-");
  (target.is_folder() ? spec.folder : spec.in) = target.node.fd.get();

  std::string pending;
  GB_ASSIGN_OR_RETURN(const ProcessResult result, RunProcess(spec, "", [&](absl::string_view part) {
                        absl::StrAppend(&pending, part);
                        absl::string_view rest = pending;
                        while (parse(rest)) {
                        }
                        pending.erase(0, pending.size() - rest.size());
                        return absl::OkStatus();
                      }));
  if (result.status > 2) {
    return Error(Reason::kTooLarge, "the search ended with status ", result.status,
                 ", probably out of memory on a huge line; narrow it with a path or glob");
  }
  // With --no-messages, all that ripgrep still reports is a fault in a pattern.
  if (result.status == 2 && !result.err.empty()) {
    const std::string said = absl::StrReplaceAll(result.err.substr(0, 600), {{"\n", " "}});
    std::string message = Printable(said);
    absl::RemoveExtraAsciiWhitespace(&message);
    return Error(Reason::kBadPattern, message);
  }
  return result.status == 2;
}

// As a regular expression in ASCII that matches the same bytes.
std::string EscapeRawBytes(absl::string_view pattern) {
  std::string escaped;
  while (!pattern.empty()) {
    const size_t length = pattern[0] == '\0' ? 0 : DecodeUtf8(pattern).length;
    if (length == 0) {
      const auto byte = static_cast<unsigned char>(pattern[0]);
      absl::StrAppend(&escaped, "(?-u:\\x", absl::Hex(byte, absl::kZeroPad2), ")");
    }
    absl::StrAppend(&escaped, pattern.substr(0, length));
    pattern.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

void SetLine(absl::string_view text, v1::GrepMatch& match) {
  match.set_clipped(text.size() > kMaxLineBytes);
  if (match.clipped()) {
    size_t end = kMaxLineBytes;  // Not inside a character.
    while (end > kMaxLineBytes - 3 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80)
      --end;
    text = text.substr(0, end);
  }
  SetResponsePair(std::string(text), match.mutable_text(), match.mutable_raw_text());
}

}  // namespace

absl::StatusOr<v1::GrepResponse> Grep(const Roots& roots, const v1::GrepRequest& request) {
  GB_ASSIGN_OR_RETURN(const Target target, OpenTarget(roots, PathOf(request)));
  const std::vector<std::string> flags = {
      "--text",
      "--crlf",
      "--line-number",
      "--with-filename",
      "--no-heading",
      request.ignore_case() ? "--ignore-case" : "--case-sensitive",
      absl::StrCat("--max-count=", request.limit() + 1),
      absl::StrCat("--max-columns=", kMaxLineBytes + 2),
      "--max-columns-preview",
      "--regexp",
      EscapeRawBytes(TextOrRaw(request.pattern(), request.raw_pattern()))};
  FirstRows first(request.limit());
  const RowParser parse = [&](absl::string_view& rest) {  // PATH NUL LINE ":" TEXT LF
    const size_t path_end = rest.find('\0');
    const size_t end = rest.find('\n', path_end);
    if (end == absl::string_view::npos) return false;
    const size_t colon = rest.find(':', path_end);
    uint64_t line = 0;
    if (colon < end && absl::SimpleAtoi(rest.substr(path_end + 1, colon - path_end - 1), &line)) {
      const absl::string_view text =
          absl::StripSuffix(rest.substr(colon + 1, end - colon - 1), "\r");
      first.Add({target.PathFor(rest.substr(0, path_end)), line},
                text.substr(0, kMaxLineBytes + 1));
    }
    rest.remove_prefix(end + 1);
    return true;
  };
  GB_ASSIGN_OR_RETURN(const bool incomplete,
                      RunRipgrep(target, flags, request.glob(), request.all_folders(), parse));
  v1::GrepResponse response;
  response.set_incomplete(incomplete);
  response.set_truncated(first.truncated());
  for (const auto& [key, text] : first.rows()) {
    v1::GrepMatch& match = *response.add_matches();
    SetResponsePath(key.first, match);
    match.set_line(key.second);
    SetLine(text, match);
  }
  return response;
}

absl::StatusOr<v1::GlobResponse> Glob(const Roots& roots, const v1::GlobRequest& request) {
  GB_ASSIGN_OR_RETURN(const Target target, OpenTarget(roots, PathOf(request)));
  if (!target.is_folder()) {
    return Error(Reason::kWrongFileType, Quoted(target.shown),
                 " is a file; name a folder to search");
  }
  FirstRows first(request.limit());
  const RowParser parse = [&](absl::string_view& rest) {
    const size_t end = rest.find('\0');
    if (end == absl::string_view::npos) return false;
    first.Add({target.PathFor(rest.substr(0, end)), 0}, "");
    rest.remove_prefix(end + 1);
    return true;
  };
  const std::string& pattern = TextOrRaw(request.pattern(), request.raw_pattern());
  GB_ASSIGN_OR_RETURN(const bool incomplete,
                      RunRipgrep(target, {"--files"}, pattern, request.all_folders(), parse));
  v1::GlobResponse response;
  response.set_incomplete(incomplete);
  response.set_truncated(first.truncated());
  for (const auto& [key, text] : first.rows()) SetResponsePath(key.first, *response.add_files());
  return response;
}

}  // namespace glovebox::toolbox

// Subcommands that read, write and search a workspace.
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "backend/base/text_fields.h"
#include "client/cli/subcommands.h"
#include "client/cli/terminal.h"

namespace glovebox::cli {
namespace {

absl::StatusOr<int> Read(Invocation& in) {
  uint64_t offset = 0;
  uint64_t limit = 0;
  uint64_t max_bytes = 0;
  in.Count("--offset", offset, "The first line, counting from 1");
  in.Count("--limit", limit, "How many lines");
  in.Size("--max-bytes", max_bytes, "Fail rather than read more");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(2, 2));
  v1::ReadFileRequest request;
  request.set_session_id(arguments[0]);
  SetRequestPath(arguments[1], request);
  request.set_offset(offset);
  request.set_limit(limit);
  request.set_max_bytes(max_bytes);
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  SandboxOutput out(STDOUT_FILENO, false);
  GB_ASSIGN_OR_RETURN(const v1::ReadFileResponse file,
                      client->ReadFile(request, in.json() ? nullptr : out.sink()));
  return in.json() ? PrintJson(file) : 0;
}

absl::StatusOr<int> Write(Invocation& in) {
  bool executable = false;
  uint64_t max_bytes = 0;
  in.Switch("--executable", executable, "Make the file executable");
  in.Size("--max-bytes", max_bytes, "Fail rather than write more");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(2, 2));
  v1::WriteFileRequest request;
  request.set_session_id(arguments[0]);
  SetRequestPath(arguments[1], request);
  if (executable) request.set_executable(true);
  request.set_max_bytes(max_bytes);
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(
      const v1::WriteFileResponse written,
      client->WriteFile(request, [](const ByteSink& sink) { return Drain(STDIN_FILENO, sink); }));
  return in.json() ? PrintJson(written) : 0;
}

// Declares what grep and glob share, and parses.
template <typename Request>
absl::Status ParseSearch(Invocation& in, Request& request) {
  std::string path;
  uint64_t limit = 1000;
  bool all_folders = false;
  in.Text("--path", "DIR", path, "Search below this folder");
  in.Count("--limit", limit, "The most rows to print. Default: 1000");
  in.Switch("--all", all_folders,
            "Search node_modules, build, dist, virtual environments and caches too");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(2, 2));
  request.set_session_id(arguments[0]);
  SetRequestPair(arguments[1], request.mutable_pattern(), request.mutable_raw_pattern());
  SetRequestPath(path, request);
  request.set_limit(static_cast<uint32_t>(std::min<uint64_t>(limit, UINT32_MAX)));
  request.set_all_folders(all_folders);
  return absl::OkStatus();
}

// A pipe gets the bytes as they are, so that a path can be passed back. A terminal does not.
std::string Row(const std::string& bytes) {
  const bool escape = isatty(STDOUT_FILENO) != 0 || bytes.find('\n') != std::string::npos;
  return (escape ? Printable(bytes) : bytes) + "\n";
}

template <typename Response>
absl::StatusOr<int> PrintRows(const std::string& rows, const Response& response) {
  absl::StatusOr<int> status = Print(rows);
  if (response.truncated()) Note("there are more rows; narrow the search, or raise --limit");
  if (response.incomplete()) Note("some files or folders could not be read");
  return status;
}

absl::StatusOr<int> Grep(Invocation& in) {
  v1::GrepRequest request;
  bool ignore_case = false;
  in.Text("--glob", "GLOB", *request.mutable_glob(), "Search only files that match, e.g. '*.py'");
  in.Switch("-i,--ignore-case", ignore_case, "Match upper and lower case alike");
  GB_RETURN_IF_ERROR(ParseSearch(in, request));
  GB_RETURN_IF_ERROR(CheckUtf8({request.glob()}));
  request.set_ignore_case(ignore_case);
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::GrepResponse found, client->Grep(request));
  if (in.json()) return PrintJson(found);
  std::string rows;
  for (const v1::GrepMatch& match : found.matches()) {
    rows += Row(absl::StrCat(PathOf(match), ":", match.line(), ": ",
                             TextOrRaw(match.text(), match.raw_text()),
                             match.clipped() ? " ... (line clipped)" : ""));
  }
  return PrintRows(rows, found);
}

absl::StatusOr<int> Glob(Invocation& in) {
  v1::GlobRequest request;
  GB_RETURN_IF_ERROR(ParseSearch(in, request));
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::GlobResponse found, client->Glob(request));
  if (in.json()) return PrintJson(found);
  std::string rows;
  for (const v1::Path& file : found.files()) rows += Row(PathOf(file));
  return PrintRows(rows, found);
}

}  // namespace

const Subcommand kRead = {"read", "ID PATH [--offset LINE] [--limit LINES]", "Print a file's bytes",
                          R"(
PATH is relative to the workspace, or starts with /workspace/ or /tmp/.

  glovebox read $id src/app.py --offset 40 --limit 20
)",
                          Read};

const Subcommand kWrite = {"write", "ID PATH", "Write stdin to a file, making its folders", R"(
The file is replaced all at once and keeps its mode. If the write fails, the old content is intact.

  glovebox write $id src/app.py < fixed.py
)",
                           Write};

const Subcommand kGrep = {"grep", "ID PATTERN [--path DIR] [--glob GLOB]", "Search file contents",
                          R"(
PATTERN is a ripgrep regular expression. Rows are PATH:LINE: TEXT, sorted, with paths that `read`
accepts. Hidden and ignored files are searched. Finding nothing is not an error.

  glovebox grep $id 'def \w+_price' --glob '*.py'
)",
                          Grep};

const Subcommand kGlob = {"glob", "ID PATTERN [--path DIR]", "List the files whose names match", R"(
PATTERN is as in a .gitignore: without a slash it matches at any depth. Quote it from your shell.

  glovebox glob $id 'tests/**/*.py'
)",
                          Glob};

}  // namespace glovebox::cli

#include "backend/toolbox/search.h"

#include "backend/base/errors.h"
#include "backend/base/subprocess.h"
#include "backend/base/text_fields.h"
#include "backend/search/ripgrep.h"

namespace glovebox::toolbox {
namespace {

template <typename Response, typename Request>
absl::StatusOr<Response> RunRipgrep(const Roots& roots, const Request& request, bool file_ok) {
  const std::string& path = PathOf(request);
  GB_ASSIGN_OR_RETURN(const Place place, Resolve(roots, path.empty() ? "." : path, {}));
  GB_ASSIGN_OR_RETURN(const OpenNode node,
                      OpenForReading(place.folder.get(), place.name, place.shown, true));
  const bool is_folder = S_ISDIR(node.info.st_mode);
  if (!is_folder && !file_ok) return NotAFolder(place.shown);
  GB_ASSIGN_OR_RETURN(search::Search search, search::Search::For(request, place.shown));
  ProcessSpec spec{.argv = search.arguments()};
  spec.argv.insert(spec.argv.begin(), "rg");
  // It gets the descriptor that the resolver opened, never the path.
  spec.argv.emplace_back(is_folder ? "." : "-");
  (is_folder ? spec.folder : spec.in) = node.fd.get();
  GB_ASSIGN_OR_RETURN(const ProcessResult result, RunProcess(spec, "", [&](absl::string_view part) {
                        return search.Feed(part);
                      }));
  Response response;
  GB_RETURN_IF_ERROR(search.Finish(result.status, result.err, response));
  return response;
}

}  // namespace

absl::StatusOr<v1::GrepResponse> Grep(const Roots& roots, const v1::GrepRequest& request) {
  return RunRipgrep<v1::GrepResponse>(roots, request, true);
}

absl::StatusOr<v1::GlobResponse> Glob(const Roots& roots, const v1::GlobRequest& request) {
  return RunRipgrep<v1::GlobResponse>(roots, request, false);
}

}  // namespace glovebox::toolbox

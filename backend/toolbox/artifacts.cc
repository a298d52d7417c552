#include "backend/toolbox/artifacts.h"

#include "absl/strings/strip.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/units.h"
#include "backend/repo/bundle.h"

namespace glovebox::toolbox {
namespace {

constexpr size_t kMaxVisited = 500'000;
// The list of members must fit in one message.
constexpr size_t kMaxListingBytes = 3 * kMiB;

class Collector {
 public:
  explicit Collector(const v1::CollectArtifactsRequest& request) : request_(request) {}

  absl::Status Add(int folder, const std::string& name, const std::string& shown, size_t depth) {
    if (++visited_ > kMaxVisited || depth > kMaxPathDepth) return TooMany(shown);
    GB_ASSIGN_OR_RETURN(const OpenNode node, OpenForReading(folder, name, shown, true));
    if (S_ISREG(node.info.st_mode)) return AddFile(node, shown);
    GB_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                        ListFolder(node.fd.get(), kMaxVisited));
    for (const std::string& child : names) {
      GB_RETURN_IF_ERROR(
          Add(node.fd.get(), child, JoinPath(shown == "." ? "" : shown, child), depth + 1));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<v1::CollectArtifactsResponse> Finish() {
    GB_ASSIGN_OR_RETURN(v1::CollectArtifactsResponse bundle, writer_.Finish());
    if (bundle.size() > request_.max_bytes()) return TooLarge("the zip");
    return bundle;
  }

 private:
  absl::Status AddFile(const OpenNode& file, const std::string& shown) {
    const std::string member(absl::StripPrefix(shown, "/"));
    if (const auto [earlier, added] = sources_.emplace(member, shown); !added) {
      if (earlier->second == shown) return absl::OkStatus();
      return Error(Reason::kBadRequest, Quoted(shown), " and ", Quoted(earlier->second),
                   " would have the same name in the zip; collect them separately");
    }
    if (file.info.st_nlink > 1) {
      return Error(Reason::kWrongFileType, Quoted(shown), " is a hard link; collect a copy of it");
    }
    listing_bytes_ += member.size() + 96;
    if (sources_.size() > request_.max_files() || listing_bytes_ > kMaxListingBytes) {
      return TooMany(shown);
    }
    const absl::StatusOr<std::string> content =
        ReadAll(file.fd.get(), request_.max_bytes() - bytes_);
    if (Is(content.status(), Reason::kTooLarge)) return TooLarge(Quoted(shown));
    GB_RETURN_IF_ERROR(content.status());
    bytes_ += content->size();
    return writer_.Add(member, *content);
  }

  absl::Status TooMany(const std::string& shown) const {
    return Error(Reason::kTooLarge, "there are too many files at ", Quoted(shown),
                 " (the limit is ", request_.max_files(),
                 "); collect fewer, or raise the limit with --max-files");
  }

  absl::Status TooLarge(absl::string_view what) const {
    return Error(Reason::kTooLarge, what, " takes the artifacts over ",
                 FormatBytes(request_.max_bytes()),
                 "; collect less, or raise the limit with --max-bytes");
  }

  const v1::CollectArtifactsRequest& request_;
  repo::BundleWriter writer_;
  std::map<std::string, std::string> sources_;  // By member name.
  size_t visited_ = 0;
  size_t listing_bytes_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<v1::CollectArtifactsResponse> CollectArtifacts(
    const Roots& roots, const v1::CollectArtifactsRequest& request) {
  Collector collector(request);
  for (const auto* paths : {&request.paths(), &request.raw_paths()}) {
    for (const std::string& path : *paths) {
      GB_ASSIGN_OR_RETURN(const Place place, Resolve(roots, path, {.follow_links = false}));
      GB_RETURN_IF_ERROR(collector.Add(place.folder.get(), place.name, place.shown, 0));
    }
  }
  return collector.Finish();
}

}  // namespace glovebox::toolbox

// Reading, listing and searching what only a command's container can see: the image's own files.
#pragma once

#include <functional>
#include <memory>

#include "backend/sandbox/session.h"

namespace glovebox::docker {

// Init's helpers do the work, each in a fresh container of the session.
class ImageFiles {
 public:
  using Starter = std::function<absl::StatusOr<std::shared_ptr<Run>>(Command)>;
  ImageFiles(Starter start, absl::Duration timeout) : start_(std::move(start)), timeout_(timeout) {}

  absl::Status Read(const v1::ReadFileRequest& request, const Deadline& deadline,
                    const MessageSink<v1::ReadFileResponse>& sink) const;
  // As wire::ListEntries gives it.
  absl::StatusOr<std::string> List(const v1::ListFilesRequest& request,
                                   const Deadline& deadline) const;
  absl::StatusOr<v1::GrepResponse> Grep(const v1::GrepRequest& request,
                                        const Deadline& deadline) const;
  absl::StatusOr<v1::GlobResponse> Glob(const v1::GlobRequest& request,
                                        const Deadline& deadline) const;

 private:
  struct Ending {
    int status;
    std::string errors;
  };
  // The helper's own refusal is an error.
  absl::StatusOr<Ending> RunHelper(std::vector<std::string> words, uint64_t max_bytes,
                                   const ByteSink& output, const Deadline& deadline) const;
  template <typename Response, typename Request>
  absl::StatusOr<Response> Search(const char* helper, const Request& request,
                                  const Deadline& deadline) const;

  const Starter start_;
  const absl::Duration timeout_;
};

// Of what wire::ListEntries gave in a container.
absl::StatusOr<v1::ListFilesResponse> ParseListing(const std::string& bytes);

}  // namespace glovebox::docker

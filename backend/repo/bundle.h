// The artifact bundle: a zip of regular files, as docs/formats.md specifies it.
#pragma once

#include <memory>
#include <string>

#include "backend/base/status.h"
#include "glovebox/v1/sessions.pb.h"

struct archive;

namespace glovebox::repo {

// Builds a bundle in memory. The same members in the same order give the same bytes.
class BundleWriter {
 public:
  BundleWriter();
  BundleWriter(const BundleWriter&) = delete;
  BundleWriter& operator=(const BundleWriter&) = delete;
  ~BundleWriter();

  // Refuses a name that is not safe to extract everywhere.
  absl::Status Add(const std::string& name, absl::string_view content);
  // The zip, with its size, its digest and its members.
  absl::StatusOr<v1::CollectArtifactsResponse> Finish();

 private:
  v1::CollectArtifactsResponse result_;
  archive* zip_;
};

// Checks an untrusted bundle against its own description: the zip's size and digest, and that it
// holds just the listed members, each a regular file with a safe name, its size and its digest.
absl::Status VerifyBundle(const v1::CollectArtifactsResponse& bundle);

}  // namespace glovebox::repo

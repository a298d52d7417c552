#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "backend/base/multiplexer.h"

namespace glovebox {

// Hands segments from the thread that reads them to the one that polls a Multiplexer. It holds only
// a few. Thread-safe.
class SegmentInbox {
 public:
  SegmentInbox();

  // Waits for room. Once the inbox is closed, it drops the segment.
  void Put(Segment segment);
  void Close();
  bool closed() const;

  // Waits for a segment, the inbox's closing, the events of `also`, or traffic on `connections`,
  // which it then serves. Returns the segments that have come, which may be none.
  absl::StatusOr<std::deque<Segment>> Await(Multiplexer& connections, pollfd* also = nullptr);

 private:
  const Fd wakeup_;
  mutable std::mutex mutex_;
  std::condition_variable taken_;
  std::deque<Segment> waiting_;
  bool closed_ = false;
};

}  // namespace glovebox

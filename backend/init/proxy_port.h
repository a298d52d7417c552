#pragma once

#include <memory>

#include "backend/base/multiplexer.h"

namespace glovebox::init {

// Stands for the proxy, on a loopback port, or for the agent's socket. Its connections leave as
// segments.
class ProxyPort {
 public:
  explicit ProxyPort(const std::function<void(Segment)>& send) : send_(send), connections_(send) {}

  // Call at most one of these.
  absl::Status Listen();
  absl::Status ListenAsAgentSocket();
  void Close();
  void Receive(const Segment& segment) { connections_.Receive(segment); }
  // As Multiplexer's.
  void AddPolls(std::vector<pollfd>& fds) const;
  void Service(const pollfd* fds);

 private:
  const std::function<void(Segment)> send_;
  Multiplexer connections_;
  Fd listener_;
  uint64_t last_id_ = 0;
};

}  // namespace glovebox::init

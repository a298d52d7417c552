#pragma once

#include <functional>
#include <future>
#include <memory>

#include "client/lib/client.h"
#include "client/proxy/policy.h"
#include "client/proxy/service.h"

namespace glovebox::proxy {

// While it lives, it takes a worker's connections to a proxy on this machine. The worker is not
// trusted: the proxy's rules hold whatever it sends.
class Tunnel {
 public:
  // Called from another thread, once for each host and reason.
  using OnDenial = std::function<void(const std::string& text)>;

  // For a session's `proxied` commands, to a Squid that enforces `policy`. `client` must outlive
  // the result.
  static absl::StatusOr<std::unique_ptr<Tunnel>> Open(client::Client& client,
                                                      const std::string& session_id,
                                                      const Policy& policy, OnDenial on_denial);
  Tunnel(std::unique_ptr<Service> service, std::unique_ptr<client::TunnelCall> call);
  ~Tunnel();

  // Returns once every request is in the audit. An error says why the tunnel ended early.
  absl::Status Close();

 private:
  class Relay;

  std::unique_ptr<Relay> relay_;
  std::shared_future<absl::Status> result_;
};

}  // namespace glovebox::proxy

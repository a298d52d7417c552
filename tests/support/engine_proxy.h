#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "backend/base/fd.h"
#include "backend/base/temp_folder.h"

namespace glovebox::test {

// Stands between a daemon and the real engine, to alter or answer chosen calls.
class EngineProxy {
 public:
  struct Call {
    std::string line;  // Such as "POST /v1.41/containers/create?name=x HTTP/1.1".
    std::string body;
  };
  // May change the body. Returning a raw HTTP response keeps the call from the engine; an empty
  // one cuts the connection. It runs on the proxy's threads, so it must not assert.
  using Hook = std::function<std::optional<std::string>(Call&)>;

  explicit EngineProxy(Hook hook = nullptr);
  ~EngineProxy();

  std::string address() const { return "unix://" + folder_.path() + "/engine.sock"; }
  void SetHook(Hook hook);
  static std::string Response(int status, const std::string& body);

 private:
  void Serve(const Fd& client);

  const std::string engine_socket_;
  TempFolder folder_;
  Fd listener_;
  Pipe stop_;
  std::mutex mutex_;
  Hook hook_;
  std::thread acceptor_;
};

}  // namespace glovebox::test

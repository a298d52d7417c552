// The handler of RunAgent.
#pragma once

#include "glovebox/v1/agents.pb.h"
#include "server/rpc/calls.h"

namespace glovebox::server {

absl::Status ServeAgent(Rpc& call, const v1::RunAgentRequest& request,
                        const MessageSink<v1::RunAgentResponse>& sink);

}  // namespace glovebox::server

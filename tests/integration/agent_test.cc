// The operator's agent, inside the worker. tests/python has it with the LLM proxy.
#include <future>

#include "tests/support/audit_log.h"
#include "tests/support/daemon.h"
#include "tests/support/probes.h"

namespace glovebox::test {
namespace {

using Catch::Contains;

ProcessResult Agent(const Sandbox& box, const std::string& script,
                    std::vector<std::string> flags = {}, const std::string& input = "") {
  flags.insert(flags.begin(), {"agent", box.id()});
  flags.insert(flags.end(), {"--", "sh", "-c", script});
  return SharedDaemon().Cli(flags, input);
}

TEST_CASE("An agent gets its input and files, and gives its output and status", "[agent]") {
  const Sandbox box(SharedDaemon().client());
  const std::string program = box.repo().path() + "/my agent";
  Put(program, "#!/bin/sh\ncat; echo \"$1 $MODE\" >&2; exit 7\n");
  const ProcessResult ran =
      Agent(box, "./'my agent' $GLOVEBOX_SESSION_ID",
            {"--file", program, "--input", "-", "--env", "MODE=a b"}, "$(an issue)\r\n");
  CHECK(ran.out == "$(an issue)\r\n");
  CHECK(ran.err == box.id() + " a b\n");
  CHECK(ran.status == 7);
  CHECK(Agent(box, "sleep 600", {"--timeout", "1s"}).status == 124);
  CHECK(Records(AuditText(SharedDaemon().client(), box.id()), "command_started")
            .at(0)
            .at("agent_image_id") == DevImage());
}

TEST_CASE("Promise 3: an agent is confined as a command is, and has none of its files", "[agent]") {
  const Sandbox box(SharedDaemon().client());
  box.Out("touch /tmp/of-the-session ~/of-the-session");
  std::string script;
  for (const Probe& probe : ConfinementProbes()) script += "(" + probe.script + ") 2>&1\n";
  script = "(" + script + ") | cut -c1-16 | sed 's|^/.*|/|'";  // gVisor's cgroups have its id.
  CHECK(Agent(box, script).out == box.Sh(script).stdout());
  CHECK(Agent(box,
              "id -u; find /tmp ~ /workspace -mindepth 1; find /run -type s; "
              "tail -n +2 /proc/net/route; env | grep -c -e API_KEY -e CANARY")
            .out == "65532\n/run/glovebox.sock\n0\n");
}

TEST_CASE("Promise 9: an agent's socket serves its tool calls, and nothing else", "[agent]") {
  const Sandbox box(SharedDaemon().client());
  const ProcessResult ran = Agent(box, "python3 -", {"--input", "-"}, R"(
import grpc, os
channel = grpc.insecure_channel(os.environ["GLOVEBOX_AGENT_ADDRESS"])
session = os.environ["GLOVEBOX_SESSION_ID"].encode()
request = b"\x0a" + bytes([len(session)]) + session
print(b"README" in channel.unary_unary("/glovebox.v1.ToolService/ListFiles")(request))
for method in ("ListSessions", "CloseSession", "GetMetrics"):
    print(channel.unary_unary("/glovebox.v1.SessionService/" + method).future(request).code().name)
)");
  CHECK(ran.out + ran.err == "True\nUNIMPLEMENTED\nUNIMPLEMENTED\nUNIMPLEMENTED\n");
}

TEST_CASE("Promise 6: an agent dies with its job, and a bad one does not start", "[agent]") {
  client::Client& client = SharedDaemon().client();
  const Sandbox box(client);
  CHECK_THAT(Agent(box, "true", {"--image", "sha256:" + std::string(64, 'a')}).err,
             Contains("IMAGE_NOT_ALLOWED"));
  CHECK_THAT(Agent(box, "true", {"--env", "OPENAI_API_KEY=x"}).err, Contains("VARIABLE_REFUSED"));
  auto request = box.For<v1::RunAgentRequest>();
  for (const char* word : {"sh", "-c", "echo started; sleep 600"}) request.add_argv(word);
  std::atomic<bool> started = false;
  const ByteSink note = [&](absl::string_view) {
    started = true;
    return absl::OkStatus();
  };
  v1::RunAgentRequest bad = request;
  bad.set_llm_token("token");
  CheckError(client.RunAgent(bad, note, note), Reason::kNetworkNotAllowed, "--llm");
  (*bad.mutable_files())["../x"] = "";
  CheckError(client.RunAgent(bad, note, note), Reason::kBadRequest, "../x");

  auto running = std::async([&] { return client.RunAgent(request, note, note); });
  CHECK(Eventually([&] { return started.load(); }));
  CheckError(client.RunAgent(request, note, note), Reason::kTooBusy);
  Must(box.Diff());  // It holds no patch back.
  Must(client.FinishJob(box.For<v1::FinishJobRequest>()));
  CHECK(Must(running.get()).outcome() == v1::OUTCOME_CANCELLED);
  Must(client.CloseSession(box.id()));
  CHECK(Resources({{"ai.codenib.sandbox", box.id()}}).empty());
}

}  // namespace
}  // namespace glovebox::test

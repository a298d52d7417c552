#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#include <csignal>
#include <cstdlib>

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  Catch::Session session;
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
  // Set by `./dev test --only`.
  if (const char* only = std::getenv("GLOVEBOX_TEST_ONLY"); only != nullptr && *only != '\0') {
    session.configData().testsOrTags.emplace_back(only);
    session.configData().warnings = Catch::WarnAbout::NoTests;  // Which fails the run.
  }
  return session.run();
}

#define CATCH_CONFIG_RUNNER
#include <csignal>
#include <cstdlib>

#if __has_include(<catch2/catch.hpp>)
#include <catch2/catch.hpp>
constexpr auto kNoMatchFails = Catch::WarnAbout::NoTests;
#else
#include <catch2/catch_session.hpp>
constexpr auto kNoMatchFails = Catch::WarnAbout::UnmatchedTestSpec;
#endif

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  Catch::Session session;
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
  // Set by `./dev test --only`.
  if (const char* only = std::getenv("GLOVEBOX_TEST_ONLY"); only != nullptr && *only != '\0') {
    session.configData().testsOrTags.emplace_back(only);
    session.configData().warnings = kNoMatchFails;
  }
  return session.run();
}

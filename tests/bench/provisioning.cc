// A job that installs its dependencies, beside one that imports them. docs/performance.md has the
// method.
#include <iostream>

#include "absl/strings/str_format.h"
#include "tests/projects/world.h"

namespace glovebox::test {
namespace {

TEST_CASE("Snapshots") {
  const int packages = FullRun() ? 200 : 5;
  const World world(packages);
  std::cout << "| Project | First job | Second job | Ratio |\n";
  for (const char* kind : FullRun() ? std::vector{"python", "node"} : std::vector{"node"}) {
    const GitRepo repo(world.Project(kind));
    const auto seconds = [&](const char* expected) {
      const ProcessResult created =
          world.Cli({"create", "--repo", repo.path(), "--provision", world.Recipe(kind),
                     "--snapshots", world.At("snapshots")});
      REQUIRE_THAT(created.err, Catch::Contains(expected));
      const OpenSession box(created.out.substr(0, created.out.find('\n')));
      CHECK(Sh(box.id, "PATH=$PATH:node_modules/.bin; pkg4") == "pkg4");
      return world.Seen().at("seconds").get<double>();
    };
    const double first = seconds("saved the snapshot");
    const double second = seconds("imported the snapshot");
    std::cout << absl::StrFormat("| %s, %d packages | %.1f s | %.1f s | %.2f |\n", kind, packages,
                                 first, second, second / first);
  }
}

}  // namespace
}  // namespace glovebox::test

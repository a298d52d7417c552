// A job that installs its dependencies, beside one that imports them. docs/performance.md has the
// method.
#include "tests/bench/figures.h"
#include "tests/projects/world.h"

namespace glovebox::test {
namespace {

TEST_CASE("Snapshots", "[snapshots]") {
  const int packages = FullRun() ? 200 : 5;
  const World world(packages);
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
    Report({absl::StrCat("Create from a snapshot, ", packages, " ", kind, " packages"),
            {second * 1000}},
           {"installing them", {first * 1000}});
  }
}

}  // namespace
}  // namespace glovebox::test

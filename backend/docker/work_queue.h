#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace glovebox::docker {

// Starts and removes containers in the background, two at a time: more only makes the engine's
// own processes compete. Starts go first, until removals pile up. Thread-safe.
class WorkQueue {
 public:
  WorkQueue();
  // Finishes all that is queued.
  ~WorkQueue();

  void AddStart(std::function<void()> task) { Add(starts_, std::move(task)); }
  void AddRemoval(std::function<void()> task) { Add(removals_, std::move(task)); }

 private:
  using Tasks = std::deque<std::function<void()>>;
  void Add(Tasks& tasks, std::function<void()> task);
  void Work();

  std::mutex mutex_;
  std::condition_variable changed_;
  Tasks starts_;
  Tasks removals_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace glovebox::docker

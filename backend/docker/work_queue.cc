#include "backend/docker/work_queue.h"

namespace glovebox::docker {

WorkQueue::WorkQueue() {
  for (int i = 0; i < 2; ++i) threads_.emplace_back([this] { Work(); });
}

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkQueue::Add(Tasks& tasks, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks.push_back(std::move(task));
  changed_.notify_one();
}

void WorkQueue::Work() {
  constexpr size_t kMostWaitingRemovals = 4;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !starts_.empty() || !removals_.empty(); });
    Tasks& tasks = starts_.empty() || removals_.size() > kMostWaitingRemovals ? removals_ : starts_;
    if (tasks.empty()) return;
    const std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace glovebox::docker

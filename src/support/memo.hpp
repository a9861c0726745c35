// Results kept in memory by key, for several threads.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace lanewise {

template <typename Value>
class Memo {
 public:
  // Past this total weight, the results that were used least recently go. The latest always stays.
  explicit Memo(std::size_t capacity) : capacity_(capacity) {}

  // Only threads that want the same key wait for `make`. If it throws, the next one tries again.
  std::shared_ptr<const Value> get(const std::string& key, const auto& make, const auto& weigh) {
    const std::shared_ptr<Entry> entry = touch(key);
    const std::scoped_lock making(entry->mutex);
    if (entry->value == nullptr) {
      entry->value = std::make_shared<const Value>(make());
      charge(*entry, weigh(*entry->value));
    }
    return entry->value;
  }

 private:
  struct Entry {
    explicit Entry(std::string name) : key(std::move(name)) {}

    std::string key;
    std::size_t weight = 0;
    std::mutex mutex;  // guards the value
    std::shared_ptr<const Value> value;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<Entry> touch(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto [place, is_new] = places_.try_emplace(key);
    if (is_new) place->second = recent_.insert(recent_.begin(), std::make_shared<Entry>(key));
    recent_.splice(recent_.begin(), recent_, place->second);
    return recent_.front();
  }

  void charge(Entry& entry, std::size_t weight) {
    const std::scoped_lock lock(mutex_);
    const auto place = places_.find(entry.key);
    if (place == places_.end() || place->second->get() != &entry) return;  // it went meanwhile
    total_ += entry.weight = weight;
    for (; total_ > capacity_ && recent_.size() > 1; recent_.pop_back()) {
      total_ -= recent_.back()->weight;
      places_.erase(recent_.back()->key);
    }
  }

  std::size_t capacity_;
  std::mutex mutex_;  // guards what follows, and the weights; never held while a value is made
  std::size_t total_ = 0;
  Entries recent_;
  std::unordered_map<std::string, typename Entries::iterator> places_;
};

}  // namespace lanewise

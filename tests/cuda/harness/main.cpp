#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "check.cuh"

namespace {

struct Case {
  const char* name;
  void (*body)();
  const Case* next;
};
const Case* cases = nullptr;

bool passes(char* program, const char* name) {
  char* arguments[] = {program, const_cast<char*>(name), nullptr};
  pid_t child = 0;
  int status = 0;
  return posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments, environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

bool add_case(const char* name, void (*body)()) {
  cases = new Case{name, body, cases};
  return true;
}

int main(int count, char** arguments) {
  int run = 0;
  int failed = 0;
  for (const Case* each = cases; each != nullptr; each = each->next) {
    if (count == 1) {
      const bool passed = passes(arguments[0], each->name);
      std::printf("%s %s\n", passed ? "ok" : "FAILED", each->name);
      std::fflush(stdout);
      ++run;
      failed += passed ? 0 : 1;
    } else if (std::strcmp(arguments[1], each->name) == 0) {
      each->body();
      ++run;
    }
  }
  CHECK(run > 0);
  return failed == 0 ? 0 : 3;
}

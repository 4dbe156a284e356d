// The C++ runtime: streams, unwinding, and an exception that crosses threads.
#include <future>
#include <iostream>
#include <stdexcept>

int main() {
    auto answer =
        std::async(std::launch::async, []() -> int { throw std::runtime_error("thrown"); });
    try {
        return answer.get();
    } catch (const std::exception &problem) {
        std::cout << problem.what() << " and caught " << 1.5 << std::endl;
    }
}

// Overloads, templates, the standard library and exceptions.
#include <stdexcept>
#include <unistd.h>
#include <vector>

namespace model {
struct Normal {
    double density(double x) const { return -x * x; }
    double density(const std::vector<double> &xs) const { return density(xs[0]) + density(xs[1]); }
};

template <class T> T checked(T x) {
    if (x < 0)
        throw std::domain_error("negative");
    return x;
}

double propose(double x) { return checked(x); }

void reject() { usleep(20000); }
} // namespace model

int main() {
    for (int i = 0; i < 4; i++) {
        try {
            model::propose(model::Normal().density(std::vector<double>{1, 2}));
        } catch (const std::exception &) {
        }
        model::reject();
    }
}

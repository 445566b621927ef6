// Goes before a model's C++ for --auto=lines. It makes the statement that is running known, forward and in reverse.
//
// stanc gives each function an int that it sets before each statement, for its error messages. A Statement takes its
// place.

#include <atomic>
#include <type_traits>
#include <vector>

namespace ppamltracer {

// The statement that is running, or 0.
static std::atomic<int> running{0};
// Without markers, the reverse pass is not divided, and runs at its true speed.
static bool places_markers = false;
// How many have been placed for each statement.
static std::vector<double> markers;

inline void enter(int statement) {
    // Without these, the compiler may move one statement's work into the next.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    running.store(statement, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

inline auto &tape() { return stan::math::ChainableStack::instance_->var_stack_; }

// It lies on the autodiff tape above a statement's nodes, so the reverse pass meets it just before them.
class Marker : public stan::math::vari_base {
  public:
    explicit Marker(int statement) : statement_(statement) {
        tape().push_back(this);
        markers[statement]++;
    }
    void chain() final { enter(statement_); }
    void set_zero_adjoint() final {}

  private:
    int statement_;
};

template <typename Scalar> class Statement {
  public:
    Statement() : caller_(running.load(std::memory_order_relaxed)) {
        // A solver runs a reverse pass of its own over a function, and must then be back in its caller's statement.
        if (has_tape())
            mark(caller_);
    }

    ~Statement() {
        *this = 0;
        enter(caller_);
    }

    void operator=(int next) {
        if (has_tape() && next != current_)
            leave_current();
        current_ = next;
        enter(next);
    }

    operator int() const { return current_; }

  private:
    static bool has_tape() { return !std::is_arithmetic<Scalar>::value && places_markers; }

    // Inlined at each statement, this would make a long model much slower to compile.
    __attribute__((noinline)) void leave_current() noexcept {
        if (tape().size() != height_)
            mark(current_);
    }

    void mark(int statement) {
        new Marker(statement);
        height_ = tape().size();
    }

    int caller_;
    int current_ = 0;
    // The tape's length after this function's last marker.
    std::size_t height_ = 0;
};

} // namespace ppamltracer

// A model's constructor names its own scalar type only after its Statement.
using local_scalar_t__ = double;

// Goes after a model's C++ for --auto=lines, and makes it a program: MODEL DATA DRAWS SEED STATEMENTS
//
// DRAWS has a draw on each line, with the parameters first. The program prints "draws N", and then "WORK STATEMENT NS"
// for each statement that takes time. It finds that by looking, from a second thread, which statement is running.

#include <stan/io/dump.hpp>
#include <stan/services/util/create_rng.hpp>
#if __has_include(<rapidjson/reader.h>)
#include <stan/io/json/json_data.hpp>
#define PPAMLTRACER_READS_JSON
#endif

#include <chrono>
#include <ctime>
#include <fstream>
#include <functional>
#include <iostream>
#include <numeric>
#include <sstream>
#include <thread>

namespace ppamltracer {

using Point = Eigen::VectorXd;
using Work = std::function<void()>;
// By statement, first for the forward pass and then for the reverse one.
using Times = std::array<std::vector<double>, 2>;

constexpr double GRADIENT_SECONDS = 1.5, OTHER_SECONDS = 0.25, BATCH_SECONDS = 0.05;
constexpr int BATCHES = 5;
constexpr std::chrono::microseconds LOOKING_PERIOD(200);

static std::atomic<bool> is_reversing{false};

// The processor's time, which does not count the waits on a busy machine.
double seconds() { return double(std::clock()) / CLOCKS_PER_SEC; }

// How often the work must be done to take so long.
long repeats_for(const Work &work, double wanted_seconds) {
    for (long repeats = 1;; repeats *= 4) {
        double began = seconds();
        for (long done = 0; done < repeats; done++)
            work();
        double taken = seconds() - began;
        if (taken > 0.005)
            return std::max(1L, long(repeats * wanted_seconds / taken));
    }
}

double mean_ns(const Work &work, long repeats) {
    double began = seconds();
    for (long done = 0; done < repeats; done++)
        work();
    return (seconds() - began) * 1e9 / repeats;
}

void scale_to(Times &times, double whole_ns) {
    double sum = 0;
    for (auto &pass : times)
        sum += std::accumulate(pass.begin(), pass.end(), 0.0);
    for (auto &pass : times) {
        for (double &time : pass)
            time *= sum > 0 ? whole_ns / sum : 0;
    }
}

// Does the work at least once, and for about so long. Returns each statement's time in doing it once.
Times divide(const Work &work, double wanted_seconds) {
    Times looks{std::vector<double>(markers.size()), std::vector<double>(markers.size())};
    std::atomic<bool> is_due{false}, is_done{false};
    auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(wanted_seconds);
    std::thread looker([&] {
        while (!is_done) {
            looks[is_reversing][running]++;
            std::this_thread::sleep_for(LOOKING_PERIOD);
            if (std::chrono::steady_clock::now() > end)
                is_due = true;
        }
    });
    double began = seconds(), repeats = 0;
    for (; repeats == 0 || !is_due; repeats++)
        work();
    double each_ns = (seconds() - began) * 1e9 / repeats;
    is_done = true;
    looker.join();
    scale_to(looks, each_ns);
    return looks;
}

void print(const char *work, const std::vector<double> &times, double divisor) {
    for (std::size_t statement = 0; statement < times.size(); statement++) {
        if (times[statement] > 0)
            std::cout << work << ' ' << statement << ' ' << times[statement] / divisor << '\n';
    }
}

// Returns whether the density is finite there.
bool gradient(const stan::model::model_base &model, const Point &point) {
    double density = NAN;
    try {
        Eigen::Matrix<stan::math::var, -1, 1> parameters(point);
        stan::math::var result = model.log_prob_propto_jacobian(parameters, nullptr);
        density = result.val();
        is_reversing.store(true, std::memory_order_relaxed);
        result.grad();
    } catch (const std::domain_error &) {
        // The model rejects this point, which rounding has moved.
    }
    enter(0);
    is_reversing.store(false, std::memory_order_relaxed);
    stan::math::recover_memory();
    return std::isfinite(density);
}

void measure_gradient(const stan::model::model_base &model, const std::vector<Point> &points) {
    Work work = [&] {
        for (const Point &point : points)
            gradient(model, point);
    };
    long batch = repeats_for(work, BATCH_SECONDS);
    double plain_ns = INFINITY, marked_ns = INFINITY;
    double began = seconds();
    for (int round = 0; round < BATCHES && seconds() - began < GRADIENT_SECONDS; round++) {
        places_markers = false;
        plain_ns = std::min(plain_ns, mean_ns(work, batch));
        places_markers = true;
        marked_ns = std::min(marked_ns, mean_ns(work, batch));
    }
    Times times = divide(work, GRADIENT_SECONDS);
    scale_to(times, marked_ns);
    places_markers = false;

    // The markers' own cost is taken off the statements that have placed them, half in each pass.
    double each_ns = std::max(0.0, marked_ns - plain_ns) / std::accumulate(markers.begin(), markers.end(), 1.0);
    for (auto &pass : times) {
        for (std::size_t statement = 0; statement < pass.size(); statement++) {
            pass[statement] = std::max(0.0, pass[statement] - each_ns * markers[statement] / 2);
        }
    }
    scale_to(times, plain_ns);
    print("forward", times[0], points.size());
    print("reverse", times[1], points.size());
}

std::unique_ptr<stan::io::var_context> read_data(const char *path) {
    std::ifstream file(path);
#ifdef PPAMLTRACER_READS_JSON
    if ((file >> std::ws).peek() == '{')
        return std::make_unique<stan::json::json_data>(file);
#endif
    return std::make_unique<stan::io::dump>(file);
}

// On the sampler's scale, and only those at which the density is finite. A very dear gradient gets fewer.
std::vector<Point> read_points(const char *path, const stan::model::model_base &model) {
    std::vector<std::string> names;
    model.constrained_param_names(names, false, false);
    std::vector<Point> points;
    std::ifstream file(path);
    double began = seconds();
    for (std::string line; std::getline(file, line);) {
        if (!points.empty() && seconds() - began > OTHER_SECONDS)
            break;
        std::istringstream numbers(line);
        Point draw(names.size()), point;
        for (Eigen::Index index = 0; index < draw.size(); index++)
            numbers >> draw[index];
        try {
            if (numbers)
                model.unconstrain_array(draw, point, nullptr);
            if (numbers && gradient(model, point))
                points.push_back(point);
        } catch (const std::domain_error &) {
            // Rounding has moved this draw out of its bounds.
        }
    }
    if (points.empty())
        throw std::runtime_error("the density is not finite at any of the fit's draws");
    return points;
}

void measure(const char *data_path, const char *draws_path, unsigned seed) {
    stan::math::init_threadpool_tbb(1);
    auto data = read_data(data_path);
    stan_model own_model(*data, seed, nullptr);
    const stan::model::model_base &model = own_model;
    std::vector<Point> points = read_points(draws_path, model);
    std::cout << "draws " << points.size() << '\n';
    measure_gradient(model, points);

    auto random = stan::services::util::create_rng(seed, 0);
    Work save_draws = [&] {
        for (Point &point : points) {
            Point saved;
            try {
                model.write_array(random, point, saved, true, true, nullptr);
            } catch (const std::exception &) {
                // Stan's sampler goes on after such an error too.
            }
        }
    };
    print("draw", divide(save_draws, OTHER_SECONDS)[0], points.size());
    print("data", divide([&] { stan_model(*data, seed, nullptr); }, OTHER_SECONDS)[0], 1);
}

} // namespace ppamltracer

int main(int, char **arguments) {
    try {
        ppamltracer::markers.resize(std::stoul(arguments[4]));
        ppamltracer::measure(arguments[1], arguments[2], std::stoul(arguments[3]));
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}

functions {
  real part(array[] int k, int first, int last, vector x, real a, real b) {
    vector[last - first + 1] eta = a + b * x[first:last]; // in sum
    return bernoulli_logit_lpmf(k | eta); // in sum
  }
}
data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { real a; real b; }
model {
  target += reduce_sum(part, k, 500, x, a, b); // block sum
  y ~ student_t(3, a, exp(b)); // block other
}

functions {
#include included.stan
}
data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { real power; real<lower=0> sigma; }
model {
  vector[N] m;
  [power, sigma] ~ std_normal(); // block priors
  m = curved(x, power); // block curve
  y ~ logistic(m, sigma); // block y
}

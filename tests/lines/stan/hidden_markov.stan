data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { array[2] simplex[2] moves; ordered[2] mu; }
model {
  matrix[2, N] seen;
  vector[2] state = [0, 0]';
  mu ~ normal(0, 2); // block priors
  for (n in 1:N) // block emissions
    for (c in 1:2) // block emissions
      seen[c, n] = normal_lpdf(y[n] | mu[c], 1); // block emissions
  for (n in 1:N) // block forward
    state = seen[:, n] + [log_sum_exp(state + log(moves[1])), log_sum_exp(state + log(moves[2]))]'; // block forward
  target += log_sum_exp(state); // block sum
}

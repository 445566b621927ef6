data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
transformed data {
  matrix[J, J] squares = crossprod(X);
}
parameters { vector[J] b; real<lower=0> sigma; }
model {
  vector[N] m;
  append_row(b, sigma) ~ std_normal(); // block priors
  m = X * b; // block product
  y ~ student_t(4, m, sigma); // block y
}
generated quantities {
  vector[N] log_lik;
  for (n in 1:N)
    log_lik[n] = student_t_lpdf(y[n] | 4, X[n] * b, sigma);
}

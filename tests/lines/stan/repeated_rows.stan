data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { vector[J] a; real mu; }
model {
  append_row(a, mu) ~ std_normal(); // block priors
  for (n in 1:N) // block k
    k[n] ~ bernoulli_logit(a[g[n]]); // block k
  y ~ cauchy(mu, 1); // block y
}

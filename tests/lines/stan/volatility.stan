data { int N; int J; int M; vector[N] x; vector[N] y; array[N] int g; array[N] int k; matrix[N, J] X; array[M] real t; }
parameters { real<lower=0, upper=1> alpha; real<lower=0, upper=1> beta; }
model {
  vector[N] variance;
  variance[1] = 1;
  for (n in 2:N) // block recursion
    variance[n] = 0.1 + alpha * square(y[n - 1]) + beta * variance[n - 1]; // block recursion
  y ~ normal(0, sqrt(variance)); // block y
}

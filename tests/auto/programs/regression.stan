data {
  int n;
  matrix[n, 5] x;
  vector[n] y;
}
parameters {
  vector[5] slopes;
  real<lower=0> noise;
}
model {
  profile("priors") {
    slopes ~ normal(0, 10);
    noise ~ normal(0, 2);
  }
  profile("likelihood") {
    y ~ normal(x * slopes, noise);
  }
}

data {
  int N;
}
parameters {
  real level; // the curve comes later
}
transformed parameters {
  vector[N] curve = level * linspaced_vector(N, 0, 1); // declares curve
}
model {
  level ~ std_normal();
}

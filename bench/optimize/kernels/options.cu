// Black-Scholes prices of a book that mixes calls and puts.
__global__ void price(const float* spots, const float* strikes, const float* years,
                      const int* is_call, float* prices, float rate, float volatility) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float spot = spots[i];
  const float strike = strikes[i];
  const float spread = volatility * sqrtf(years[i]);
  const float d1 = (logf(spot / strike) + rate * years[i]) / spread + spread / 2;
  const float d2 = d1 - spread;
  const float discounted = strike * expf(-rate * years[i]);
  if (is_call[i]) {
    prices[i] = spot * normcdff(d1) - discounted * normcdff(d2);
  } else {
    prices[i] = discounted * normcdff(-d2) - spot * normcdff(-d1);
  }
}

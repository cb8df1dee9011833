"""The limit: a model's FLOPs over the machine's best bfloat16 matrix rate, which this prints."""

import json
import timeit


def main() -> None:
    import jax
    import jax.numpy as jnp

    from bert_jax.devices.hardware import tune_process

    tune_process()
    size = 2048 if jax.default_backend() == "cpu" else 8192
    a, b = jax.random.normal(jax.random.key(0), (2, size, size), jnp.bfloat16)
    product = jax.jit(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32))
    times = timeit.repeat(
        lambda: jax.block_until_ready([product(a, b) for _ in range(5)]), number=1, repeat=20
    )
    print(json.dumps({"rate": 5 * 2 * size**3 / min(times), "backend": jax.default_backend()}))


if __name__ == "__main__":
    main()

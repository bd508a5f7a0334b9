"""tinygrad: trains a small network to tell the inside of a circle from the outside. TinyJit replays each step as a
CUDA graph."""

from tinygrad import Context, Device, Tensor, TinyJit, nn

Tensor.manual_seed(0)
points = Tensor.uniform(256, 2, low=-1, high=1).realize()
inside = (points.square().sum(axis=1) < 0.6).int().realize()
hidden, output = nn.Linear(2, 32), nn.Linear(32, 2)
optimizer = nn.optim.Adam(nn.state.get_parameters([hidden, output]), lr=0.03)


def predict(x: Tensor) -> Tensor:
    return output(hidden(x).relu())


def step() -> Tensor:
    optimizer.zero_grad()
    loss = predict(points).sparse_categorical_crossentropy(inside).backward()
    return loss.realize(*optimizer.schedule_step())


with Context(TRAINING=1):
    replay = TinyJit(step)
    losses = [replay().item() for _ in range(100)]
accuracy = (predict(points).argmax(axis=1) == inside).mean().item()
print(f"{Device.DEFAULT}: loss {losses[0]:.3f} to {losses[-1]:.3f}, accuracy {accuracy:.3f}")

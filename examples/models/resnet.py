"""A training step of a small ResNet: its loss, its gradients and the running statistics of its
batch norms, against eager Torch. The weights are random."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

import tilelang_ascend as tile


def convolution(inputs, outputs, size, stride=1):
    filters = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(filters, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3)
        same = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same else convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def resnet(widths):
    layers = [convolution(3, widths[0], 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in zip(widths, widths[1:]):
        layers.append(Block(inputs, outputs, 1 if inputs == outputs else 2))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10))


def main():
    torch.manual_seed(0)
    model, images, labels = resnet([8, 16]), torch.randn(2, 3, 16, 16), torch.tensor([3, 7])
    eager = copy.deepcopy(model)

    def loss_of(net):
        return F.cross_entropy(net(images), labels)

    with tile.record() as reports:
        loss = torch.compile(loss_of, backend="tilelang_ascend", fullgraph=True)(model)
        loss.backward()
    expected = loss_of(eager)
    expected.backward()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(model.state_dict(), eager.state_dict())
    for ours, theirs in zip(model.parameters(), eager.parameters()):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-4)
    micros = sum(report.seconds for report in reports) * 1e6
    print(f"loss {loss.item():.4f}: {len(reports)} launches, estimated {micros:.0f} us")


if __name__ == "__main__":
    main()

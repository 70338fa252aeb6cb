"""Tiny modules of the kinds that DataParallel, torch.fx or a plain export get wrong."""

import torch
from torch import nn
from torch.nn import functional as F
from torchvision.models import VisionTransformer
from torchvision.models.video.resnet import BasicBlock, Conv2Plus1D, VideoResNet


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.mid, self.fc2 = nn.Linear(5, 4), nn.Linear(4, 4), nn.Linear(4, 3)
        self.step = self.apply_mid

    def apply_mid(self, x):
        return self.mid(x).tanh()


class StoredMethod(Base):
    def forward(self, x):
        return self.fc2(self.step(self.step(self.fc1(x))))


class PlainTensor(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 4)
        self.gain = torch.rand(4) + 1
        self.offsets = [torch.randn(4)]

    def forward(self, x):
        return self.fc(x) * self.gain + self.offsets[0]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, num_layers=2, bidirectional=True, batch_first=True, dropout=0.5)
        self.gru = nn.GRU(8, 5, num_layers=2, bidirectional=True)

    def forward(self, x):
        steps, _ = self.gru(self.lstm(x)[0].transpose(0, 1))
        return steps[-1]


def video():
    def stem():
        return nn.Sequential(
            nn.Conv3d(3, 5, (1, 7, 7), (1, 2, 2), (0, 3, 3), bias=False),
            nn.BatchNorm3d(5),
            nn.ReLU(inplace=True),
            nn.Conv3d(5, 4, (3, 1, 1), padding=(1, 0, 0), bias=False),
        )

    class Narrow(VideoResNet):
        """torchvision's R(2+1)D with 4 and 8 channels, and without its last two stages."""

        def _make_layer(self, block, convolution, planes, blocks, stride=1):
            if planes == 64:
                self.inplanes = 4
            if planes > 128:
                return nn.Identity()
            return super()._make_layer(block, convolution, planes // 16, blocks, stride)

    module = Narrow(BasicBlock, [Conv2Plus1D] * 4, [1] * 4, stem)
    module.fc = nn.Linear(8, 3)
    return module


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.block = nn.Sequential(
            nn.ReflectionPad2d(1),
            nn.Conv2d(channels, channels, 3),
            nn.InstanceNorm2d(channels, affine=True),
            nn.Dropout(0.5),
        )

    def forward(self, x):
        return x + self.block(x)


def generator():
    layers = nn.Sequential(
        nn.ReflectionPad2d(3),
        nn.Conv2d(3, 4, 7),
        nn.InstanceNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 6, 3, stride=2, padding=1),
        Residual(6),
        nn.ConvTranspose2d(6, 3, 3, stride=2, padding=1, output_padding=1),
        nn.InstanceNorm2d(3, track_running_stats=True),
        nn.Tanh(),
    )
    return nn.DataParallel(nn.DataParallel(layers))


class SpeechEncoder(nn.Module):
    """Gated, dilated convolutions over a text of a given length, with both kinds of weight norm."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6, padding_idx=0)
        self.convs = nn.ModuleList(nn.Conv1d(6, 12, 3, dilation=d, padding=d) for d in (1, 3, 9))
        nn.utils.parametrizations.weight_norm(self.convs[0])
        torch.nn.utils.weight_norm(self.convs[1])
        self.norm = nn.BatchNorm1d(6)
        self.project = nn.Conv1d(6, 8, 1)

    def forward(self, text, lengths):
        mask = (torch.arange(text.shape[1]) < lengths[:, None]).unsqueeze(1)
        x = self.embedding(text).transpose(1, 2)
        for conv in self.convs:
            x = x + F.glu(conv(x * mask), dim=1)
        return (self.project(self.norm(x)) * mask).chunk(2, dim=1)


def vit():
    return VisionTransformer(
        16, 8, num_layers=1, num_heads=2, hidden_dim=8, mlp_dim=12, num_classes=3
    )


def floats(*shape):
    return lambda rows: (torch.randn(rows, *shape),)


def texts(rows):
    return torch.randint(1, 20, (rows, 11)), torch.randint(3, 12, (rows,))


# What makes each module, and its arguments for a number of rows.
CASES = {
    "vit": (vit, floats(3, 16, 16)),
    "stored_method": (StoredMethod, floats(5)),
    "plain_tensor": (PlainTensor, floats(5)),
    "recurrent": (Recurrent, floats(3, 3)),
    "video": (video, floats(3, 4, 12, 12)),
    "generator": (generator, floats(3, 10, 10)),
    "speech": (SpeechEncoder, texts),
}

"""A plain linear probe: timm's DINOv2-S in float32, and logistic regression on the class token."""

import json
import sys
from pathlib import Path

import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval()
prepare = transforms.Compose(
    [
        transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"]),
    ]
)


@torch.inference_mode()
def features_and_labels(split: str):
    photos = ImageFolder(Path(sys.argv[1], split), prepare)
    features = torch.cat([network(batch) for batch, _ in DataLoader(photos, batch_size=8)])
    return features.numpy(), [photos.classes[target] for target in photos.targets]


probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(*features_and_labels("train"))
print(json.dumps({"score": {"accuracy": probe.score(*features_and_labels("test"))}}))

"""fastai's usual recipe: ResNet-18 and `fine_tune(4)`, at 224 pixels, without augmentation."""

import json
import sys

from fastai.vision.all import ImageDataLoaders, Resize, accuracy, set_seed, vision_learner

set_seed(0)
loaders = ImageDataLoaders.from_folder(sys.argv[1], valid="test", item_tfms=Resize(224), bs=32, num_workers=0)
learner = vision_learner(loaders, "resnet18.a1_in1k", metrics=accuracy)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(4)
print(json.dumps({"score": {"accuracy": learner.recorder.values[-1][-1]}}))

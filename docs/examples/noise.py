import torch


def attack(model, images, labels, threat, *, draws: int = 20):
    found = images
    for _ in range(draws):
        noisy = threat.random_start(images)
        fooled = model(noisy).argmax(1) != labels
        found = torch.where(fooled[:, None, None, None], noisy, found)
    return found

# The image of kubernetes/. PyTorch's wheels bring CUDA, so it serves CPU and GPU nodes alike.
FROM python:3.14-slim
# LightGBM needs OpenMP, and KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 wget && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY pyproject.toml constraints.txt README.md ./
COPY raysys raysys
RUN pip install --no-cache-dir --constraint constraints.txt . && rm -r raysys
COPY jobs jobs
RUN useradd --create-home --uid 1000 ray
USER 1000
ENV PYTHONUNBUFFERED=1 RAY_USAGE_STATS_ENABLED=0

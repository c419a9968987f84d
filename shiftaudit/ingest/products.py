"""The plan's products, with the models that score for them."""

from shiftaudit.models import TaskModel, describe_model
from shiftaudit.store import Product, Workspace
from shiftaudit.store.products import products


def model_of(product: Product) -> TaskModel | None:
    return describe_model(product.settings.path) if product.settings.path else None


def scored_by(product: Product, model: TaskModel | None) -> Product:
    """The product with this model's scores or, without a model, with those of its tables."""
    about = (model.id, model.classes, model.multi_label) if model else (None, (), False)
    return product.model_copy(
        update=dict(zip(("model", "model_classes", "model_multi_label"), about, strict=True))
    )


def planned_products(workspace: Workspace) -> list[Product]:
    listed = products(workspace.plan, workspace.store.journal())
    return [scored_by(product, model_of(product)) for product in listed]


def planned_models(workspace: Workspace) -> tuple[TaskModel, ...]:
    """In the plan's order. A model that two products share is run once."""
    described = (describe_model(p.path) for p in workspace.plan.monitored.values() if p.path)
    return tuple({model.id: model for model in described}.values())

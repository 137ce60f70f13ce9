import pytest

from neuralcf.data.event_meanings import meaning_of, meanings_of

SPELLINGS = {
    "purchase": (
        "purchase PURCHASED buy Order_Completed purchaseComplete "
        "transaction checkout 구매완료 Kauf achat 购买"
    ),
    "like": (
        "like Liked favourite thumbs-up upvote 👍 swipeRight bookmark comment_created 좋아요 me_gusta 收藏"
    ),
    "cart": (
        "cart addtocart AddToCart add_to_wishlist InitiateCheckout begin_checkout 장바구니담기 Warenkorb"
    ),
    "view": ("view pv ViewContent ProductViewed detail-page-view view_cart click play 상품조회 Klick 浏览"),
    "dislike": (
        "dislike thumbs_down 👎 NotInterested not_interested hide 싫어요 no_me_gusta je_n'aime_pas 不喜欢"
    ),
    "return": (
        "return Returned refund OrderRefunded purchase_return Retoure remboursement devolución 반품신청 退货"
    ),
    "undo purchase": ("cancel orderCancelled order_canceled payment_failed Storno annulé cancelado 주문취소"),
    "undo like": (
        "unlike unfavorited unfollow unsubscribed remove_favorite like_removed 좋아요취소 取消收藏"
    ),
    "undo cart": ("remove_from_cart RemoveFromCart removefromcart cart_removal Product_Removed 장바구니삭제"),
    "unknown": (
        "impression skip view_item_list search add_payment_info returning return_cancelled no_purchase 3"
    ),
}


@pytest.mark.parametrize("meaning", SPELLINGS)
def test_well_known_names_in_any_spelling(meaning):
    names = SPELLINGS[meaning].split()
    assert {name: meaning_of(name) for name in names} == dict.fromkeys(names, meaning)


def test_a_checkout_is_the_purchase_only_where_there_is_no_other():
    assert meanings_of(["view", "Checkout"]) == {"view": "view", "checkout": "purchase"}
    assert meanings_of(["Checkout", "purchase"]) == {"checkout": "cart", "purchase": "purchase"}
